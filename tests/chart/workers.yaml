image: { repository: registry.example.com/hangar }
config:
  workers: { forSandboxed: guests }
workers:
  image: { repository: registry.example.com/hangar-worker }
  profiles:
    guests: {}
    builds:
      internet: true
      egress: [{ to: [{ ipBlock: { cidr: 10.1.2.3/32 } }] }]
      caches: [/var/cache/builds]
      kubernetes:
        resources: { limits: { cpu: 8 } }
        tolerations: [{ key: agents, operator: Exists }]
    trusted: { github: true, roles: [admin] }
