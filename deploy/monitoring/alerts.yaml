# Prometheus alerts for Hangar. alerts.test.yaml has a case for each.
groups:
  - name: hangar
    rules:
      - alert: HangarDown
        expr: up{job="hangar"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Prometheus cannot scrape Hangar.
          action: Read Hangar's log. If it is running, check Prometheus's token.

      - alert: HangarNotReady
        expr: sum by (job, instance) (rate(hangar_http_requests_total{route="/readyz", status="503"}[2m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Hangar fails its readiness checks, so turns cannot run.
          action: Run `hangar health` for the reason.

      - alert: HangarDiskNearlyFull
        expr: hangar_state_free_bytes < 2^30
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The state folder's disk has under 1 GiB free. Once it is full, new work is refused.
          action: Delete old sessions, or grow the volume.

      - alert: HangarTranscriptsNotStored
        expr: rate(hangar_mirror_failures_total[2m]) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Transcripts cannot be written.
          action: Check the state folder's disk. Hangar catches up by itself once it can write.

      - alert: HangarStoreSlow
        expr: histogram_quantile(0.95, rate(hangar_store_commit_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Commits take over half a second, and every turn waits for them.
          action: Move the state folder to a faster, local disk.

      - alert: HangarConfigurationRefused
        expr: hangar_config_refused == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The last reload was refused, so an older configuration is in force, and a restart would fail.
          action: Run `hangar doctor` for the mistake, correct the file, and send SIGHUP again.

      - alert: HangarActorRestarting
        expr: increase(hangar_actor_restarts_total[15m]) > 3
        labels: { severity: warning }
        annotations:
          summary: The actor {{ $labels.actor }} keeps failing.
          action: "`GET /v1/actors` and the log show its last failure."

      - alert: HangarMailboxBacklog
        expr: hangar_actor_mailbox_depth > 200
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Messages are piling up for the actor {{ $labels.actor }}.
          action: Give Hangar more CPU or a faster disk, or lower `limits.runningTurns`.

      - alert: HangarTurnsFailing
        expr: |-
          sum by (job, instance) (increase(hangar_turns_total{status=~"failed|interrupted"}[15m])) > 3
          and
          sum by (job, instance) (increase(hangar_turns_total{status=~"failed|interrupted"}[15m]))
            > 0.25 * sum by (job, instance) (increase(hangar_turns_total[15m]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Over a quarter of turns fail or are interrupted.
          action: Read a failed turn's `error`. Check the model's credentials, quota and status first.

      - alert: HangarRuntimeChurn
        expr: increase(hangar_pool_spawns_total[15m]) > 20
        labels: { severity: warning }
        annotations:
          summary: Runtime processes are being replaced again and again.
          action: The log says why each ended. Check the memory limit, `runtime.pool.maxMemoryBytes` and `runtime.pool.maxProcesses`.

      - alert: HangarPublicationsFailing
        expr: increase(hangar_publications_total{status="failed"}[1h]) > 3
        labels: { severity: warning }
        annotations:
          summary: Several publications failed within an hour. Their work is still in the checkouts.
          action: Read a failed publication's `error`, run `hangar github status`, and publish again.

      - alert: HangarGithubConnectionLost
        expr: hangar_github_connections{scope="shared", state=~"reconnect_required|configured_unavailable"} > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: A shared GitHub connection is unusable, so its agents cannot publish.
          action: "`hangar github status` says why, and `hangar github connect` replaces it."

      - alert: HangarGithubRefreshFailing
        expr: rate(hangar_github_refreshes_total{outcome="failed"}[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A GitHub token cannot be refreshed, and will soon expire.
          action: Check that Hangar can reach github.com. It keeps trying by itself.

      - alert: HangarGithubTokenExpiring
        expr: hangar_github_token_expiry_timestamp_seconds{scope="shared", refreshable="false"} - time() < 7 * 86400
        labels: { severity: warning }
        annotations:
          summary: A shared GitHub token that cannot be refreshed expires within a week.
          action: Make a new token, and give it to `hangar github connect`.
