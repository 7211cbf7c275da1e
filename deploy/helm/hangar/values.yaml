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

workers:
  # Worker profiles by name, as in docs/workers.md. With none, Hangar has no rights in the cluster. Two keys are the
  # chart's own: `internet`, which by default is as `github`, and `egress`, more rules for the profile's network policy.
  profiles: {}
  image:
    # Where you pushed the `worker` target of deploy/Dockerfile. A profile's `kubernetes.image` comes first.
    repository: ""
    # Hangar's own tag, if empty.
    tag: ""
  # For workers alone. If empty, it is named after the release and its namespace.
  namespace: ""
  # If you make it yourself, have it enforce the `restricted` security standard.
  createNamespace: true
  # The cluster's DNS servers, as a network policy's peers.
  dns:
    - namespaceSelector:
        matchLabels: { kubernetes.io/metadata.name: kube-system }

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
