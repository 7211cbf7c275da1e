{{/* hangar.json5: `config`, over what the workers' values come to. */}}
{{- define "hangar.config" -}}
{{- $made := dict }}
{{- if .Values.workers.profiles }}
  {{- $workers := dict "profiles" dict }}
  {{- if not (dig "workers" "gatewayUrl" "" .Values.config) }}
    {{- $url := printf "http://%s.%s.svc:%d" (include "hangar.name" .) .Release.Namespace (int .Values.service.port) }}
    {{- $_ := merge $workers (dict "gatewayUrl" $url "allowPrivateNetwork" true) }}
  {{- end }}
  {{- range $name, $given := .Values.workers.profiles }}
    {{- $profile := omit (deepCopy $given) "internet" "egress" }}
    {{- $job := set ($profile.kubernetes | default dict) "namespace" (include "hangar.workersNamespace" $) }}
    {{- if not $job.image }}
      {{- $repository := required "Set workers.image.repository to where you pushed the workers' image." $.Values.workers.image.repository }}
      {{- $_ := set $job "image" (printf "%s:%s" $repository (coalesce $.Values.workers.image.tag $.Values.image.tag $.Chart.AppVersion)) }}
    {{- end }}
    {{- $_ := set $workers.profiles $name (set $profile "kubernetes" $job) }}
  {{- end }}
  {{- $_ := set $made "workers" $workers }}
{{- end }}
{{- mergeOverwrite $made (deepCopy .Values.config) | toPrettyJson }}
{{- end }}
