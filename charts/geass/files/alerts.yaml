groups:
  - name: geass
    rules:
      - alert: GeassHasNoLeader
        expr: absent(geass_leader == 1)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "No replica of the operator leads, so no node is added or removed."
      - alert: GeassConnectionUnavailable
        expr: geass_connection_available == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The connection {{ $labels.connection }} cannot be used. `geass connections show {{ $labels.connection }} --kube` says why."
      - alert: GeassCredentialsExpire
        expr: geass_connection_credentials_expiry_timestamp_seconds - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The credentials of {{ $labels.connection }} expire within a week."
      - alert: GeassPoolStopped
        expr: geass_pool_phase{phase=~"Degraded|Paused|Pending"} == 1
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "The pool {{ $labels.pool }} is {{ $labels.phase }}. `geass pools show {{ $labels.pool }}` says why."
      - alert: GeassPodsGetNoNode
        expr: geass_pool_unservable_pods > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Pods wait, and the pool {{ $labels.pool }} is at a limit or its nodes are too small."
      - alert: GeassPoolNearItsCap
        expr: geass_pool_hourly_cost > 0.9 * geass_pool_max_hourly_cost
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The pool {{ $labels.pool }} costs over 90% of its cap."
      - alert: GeassOrphansMayBill
        expr: geass_pool_orphans > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The pool {{ $labels.pool }} has machines without a node, which may still bill."
      - alert: GeassRollIsSlow
        expr: geass_pool_outdated_nodes > 0
        for: 24h
        labels: {severity: warning}
        annotations:
          summary: "The pool {{ $labels.pool }} has had outdated nodes for a day."
