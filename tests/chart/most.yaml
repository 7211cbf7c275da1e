image: { repository: registry.example.com/hangar, tag: "1", pullSecrets: [{ name: registry }] }
config:
  limits: { shutdownGraceSeconds: 300 }
secrets: { COPILOT_GITHUB_TOKEN: a-token, HANGAR_TOKEN: another }
env: [{ name: HANGAR_LOG, value: debug }]
persistence: { size: 1Ti, storageClass: fast }
monitoring: { serviceMonitor: true, alerts: true, dashboard: true, labels: { release: prometheus } }
resources: { limits: { memory: 8Gi } }
podAnnotations: { team: tools }
nodeSelector: { kubernetes.io/os: linux }
tolerations: [{ key: agents, operator: Exists }]
