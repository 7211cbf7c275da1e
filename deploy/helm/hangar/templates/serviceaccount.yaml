apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "hangar.metadata" . | nindent 2 }}
automountServiceAccountToken: false
