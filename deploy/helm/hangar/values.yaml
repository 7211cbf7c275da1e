image:
  # Where you pushed the image that deploy/Dockerfile builds. It has no default, which someone else could own.
  repository: ""
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# hangar.json5. It lands in a ConfigMap, so name secrets as "${NAME}".
config: {}

# Secret variables, such as COPILOT_GITHUB_TOKEN. HANGAR_TOKEN and HANGAR_METRICS_TOKEN are made if not given.
secrets: {}
# Or a Secret of your own, in place of all those. Use it with `helm template`, which would make new tokens each time.
existingSecret: ""
# Other variables, as a container's `env`.
env: []

persistence:
  size: 20Gi
  # SQLite needs a block device or a local disk, not NFS.
  storageClass: ""

service:
  type: ClusterIP
  port: 7420

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # For all three, such as the `release` by which your Prometheus selects them.
  labels: {}

# Agents' commands share these with Hangar.
resources:
  requests: { cpu: 250m, memory: 512Mi }

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
