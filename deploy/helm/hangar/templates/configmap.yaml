apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "hangar.metadata" . | nindent 2 }}
data:
  hangar.json5: |
    {{- include "hangar.config" . | nindent 4 }}
