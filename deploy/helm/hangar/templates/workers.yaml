{{- if .Values.workers.profiles }}
{{- $name := include "hangar.name" . }}
{{- $namespace := include "hangar.workersNamespace" . }}
{{- if eq $namespace .Release.Namespace }}
{{- fail "Give the workers a namespace of their own: whoever may create Jobs in Hangar's can read its Secrets and its volume." }}
{{- end }}
{{- if .Values.workers.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote $namespace }}
  {{- include "hangar.labels" . | nindent 2 }}
    # Otherwise the right to create Jobs would be the right to take over a node.
    pod-security.kubernetes.io/enforce: restricted
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  {{- include "hangar.labels" . | nindent 2 }}
rules:
  - { apiGroups: [batch], resources: [jobs], verbs: [create, list, watch, delete] }
  # Each is removed with the Job that owns it.
  - { apiGroups: [""], resources: [secrets], verbs: [create] }
  # Only a pod says that its image cannot be pulled.
  - { apiGroups: [""], resources: [pods], verbs: [list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  {{- include "hangar.labels" . | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }} }
---
# Nothing reaches a worker. It reaches Hangar and DNS, and whatever its profile's policy adds.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  {{- include "hangar.labels" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: hangar-worker }
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: {{ quote .Release.Namespace }} }
          podSelector:
            matchLabels:
              {{- include "hangar.selector" . | nindent 14 }}
      ports: [{ protocol: TCP, port: 7420 }]
    - to: {{ toJson .Values.workers.dns }}
      ports: [{ protocol: UDP, port: 53 }, { protocol: TCP, port: 53 }]
{{- range $profileName, $profile := .Values.workers.profiles }}
{{- $internet := dig "internet" ($profile.github | default false) $profile }}
{{- if or $internet $profile.egress }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-{{ $profileName }}
  namespace: {{ quote $namespace }}
  {{- include "hangar.labels" $ | nindent 2 }}
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: hangar-worker, hangar.profile: {{ quote $profileName }} }
  policyTypes: [Egress]
  egress:
    {{- if $internet }}
    # Not private networks, nor the addresses at which clouds hand out a node's credentials.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 168.63.129.16/32, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
    {{- end }}
    {{- with $profile.egress }}{{ toYaml . | nindent 4 }}{{ end }}
{{- end }}
{{- end }}
{{- end }}
