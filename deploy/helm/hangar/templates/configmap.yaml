apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "hangar.metadata" . | nindent 2 }}
data:
  hangar.json5: |
    {{- toPrettyJson .Values.config | nindent 4 }}
