{{- if and .Values.existingSecret .Values.secrets }}
{{- fail "Give `secrets` or `existingSecret`, not both." }}
{{- else if not .Values.existingSecret }}
{{- /* An upgrade keeps the tokens. HANGAR_SECRET_KEY is never made here: a new one would lock the stored credentials. */}}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "hangar.name" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "hangar.metadata" . | nindent 2 }}
data:
  {{- range $name := list "HANGAR_TOKEN" "HANGAR_METRICS_TOKEN" }}
  {{- if not (hasKey $.Values.secrets $name) }}
  {{ $name }}: {{ get $kept $name | default (randAlphaNum 48 | b64enc) | quote }}
  {{- end }}
  {{- end }}
  {{- range $name, $value := .Values.secrets }}
  {{ $name | quote }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}
