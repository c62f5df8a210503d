# Prometheus rules for one orch cluster. docs/monitoring.md says what to do about each.
groups:
  - name: orch-controllers
    rules:
      - alert: OrchControllersAbsent
        expr: absent(orch_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No controller is being scraped.
      - alert: OrchNoLeader
        expr: max without (instance, pod) (orch_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No controller leads, so nothing is scheduled or replaced.
      - alert: OrchLeaderFlapping
        expr: sum without (instance, pod) (increase(orch_leader_terms_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: The lead keeps changing hands.
      - alert: OrchControllerNotReady
        expr: orch_controller_ready == 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: Controller {{ $labels.instance }} is not ready.
      - alert: OrchLoopsStuck
        expr: orch_loops_silence_seconds > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The loops of controller {{ $labels.instance }} are stuck.
      - alert: OrchWatchLagging
        expr: orch_watch_lag_seconds > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Controller {{ $labels.instance }} is behind etcd.
      - alert: OrchQueueBacklog
        expr: min_over_time(orch_queue_depth[5m]) > 100
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.loop }} loop does not keep up.
      - alert: OrchReconcileFailing
        expr: orch_reconcile_failing_keys > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.loop }} loop keeps failing.
      - alert: OrchConflicts
        expr: |-
          rate(orch_reconcile_conflicts_total[5m]) > 1
          and rate(orch_reconcile_conflicts_total[5m]) > 0.2 * rate(orch_reconcile_duration_seconds_count[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.loop }} loop keeps losing races.
      - alert: OrchCommitsSlow
        expr: histogram_quantile(0.99, rate(orch_commit_duration_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: etcd is slow to commit.
      - alert: OrchApiErrors
        expr: |-
          sum without (code, method, resource) (rate(orch_api_requests_total{code=~"5.."}[5m]))
          > 0.05 * sum without (code, method, resource) (rate(orch_api_requests_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Controller {{ $labels.instance }} fails more than 5% of requests.
  - name: orch-etcd
    rules:
      - alert: OrchEtcdUnreachable
        expr: max without (instance, pod) (orch_etcd_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No controller reaches etcd.
      - alert: OrchEtcdFull
        expr: max without (instance, pod) (orch_etcd_full) == 1
        labels: {severity: critical}
        annotations:
          summary: etcd is out of space and refuses writes.
      - alert: OrchEtcdFillingUp
        expr: |-
          max without (instance, pod) (
            orch_etcd_size_bytes / orch_etcd_quota_bytes or orch_etcd_size_bytes / 2^31
          ) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: etcd has used {{ $value | humanizePercentage }} of its quota.
      - alert: OrchDamagedKeys
        expr: max without (instance, pod) (orch_damaged_keys) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Values in etcd cannot be read, and what they belong to is frozen.
  - name: orch-work
    rules:
      - alert: OrchJobsBlocked
        expr: max without (instance, pod) (orch_blocked_jobs) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Jobs have work that cannot be placed.
      - alert: OrchInstancesFailed
        expr: max without (instance, pod) (orch_slots{state="failed"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Instances have failed and are not replaced.
      - alert: OrchNodesDown
        expr: max without (instance, pod) (orch_nodes{phase="Down"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Nodes are down.
  - name: orch-nodes
    rules:
      - alert: OrchAgentNotReady
        expr: orch_agent_ready == 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: The agent of {{ $labels.node }} is out of touch with etcd.
      - alert: OrchDriverUnavailable
        expr: |-
          orch_agent_driver_available == 0
          and max_over_time(orch_agent_driver_available[1d]) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.driver }} driver of {{ $labels.node }} has stopped working.
      - alert: OrchNodeMemoryHigh
        expr: orch_node_used_memory_bytes / orch_node_memory_bytes > 0.95
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} is almost out of memory.
      - alert: OrchTaskRestarting
        expr: increase(orch_task_restarts_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: Task {{ $labels.task }} of {{ $labels.job_namespace }}/{{ $labels.job_name }} on {{ $labels.node }} keeps restarting.
  - name: orch-certificates
    rules:
      - alert: OrchCertificateExpiring
        expr: orch_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.file }} in --{{ $labels.folder }} of {{ $labels.instance }} expires within a week.
