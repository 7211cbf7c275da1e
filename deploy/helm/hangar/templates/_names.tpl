{{/* A StatefulSet's name must leave room for the hash in its pods' labels. */}}
{{- define "hangar.name" -}}
{{- ternary .Release.Name (printf "%s-hangar" .Release.Name) (contains "hangar" .Release.Name) | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "hangar.secret" -}}
{{- .Values.existingSecret | default (include "hangar.name" .) }}
{{- end }}

{{- define "hangar.workersNamespace" -}}
{{- .Values.workers.namespace | default (printf "%s-workers" (list .Release.Namespace (include "hangar.name" .) | uniq | join "-" | trunc 55 | trimSuffix "-")) }}
{{- end }}

{{- define "hangar.selector" -}}
app.kubernetes.io/name: hangar
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* It ends with the labels, so that a template can add to them. */}}
{{- define "hangar.metadata" -}}
name: {{ include "hangar.name" . }}
namespace: {{ .Release.Namespace | quote }}
{{ include "hangar.labels" . }}
{{- end }}

{{- define "hangar.labels" -}}
labels:
  {{- include "hangar.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
