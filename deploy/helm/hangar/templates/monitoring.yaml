{{- if .Values.monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "hangar.metadata" . | nindent 2 }}
    {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  # The alerts expect the job `hangar`.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "hangar.selector" . | nindent 6 }}
  endpoints:
    - port: http
      interval: 15s
      authorization:
        credentials: { name: {{ include "hangar.secret" . | quote }}, key: HANGAR_METRICS_TOKEN }
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "hangar.metadata" . | nindent 2 }}
    {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "hangar.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  {{- include "hangar.labels" . | nindent 2 }}
    grafana_dashboard: "1"
    {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  hangar.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
