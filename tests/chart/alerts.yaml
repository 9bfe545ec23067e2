# For `promtool test rules`: each alert fires for the one series that is wrong.
rule_files: [../../charts/geass/files/alerts.yaml]
evaluation_interval: 5m
tests:
  - interval: 1m
    input_series:
      - {series: 'geass_leader{pod="a"}', values: 1x60 0x1500}
      - {series: 'geass_connection_available{connection="good"}', values: 1x1500}
      - {series: 'geass_connection_available{connection="bad"}', values: 0x1500}
      - {series: 'geass_connection_credentials_expiry_timestamp_seconds{connection="good"}', values: 9000000x1500}
      - {series: 'geass_connection_credentials_expiry_timestamp_seconds{connection="bad"}', values: 500000x1500}
      - {series: 'geass_pool_phase{pool="good", phase="Paused"}', values: 0x1500}
      - {series: 'geass_pool_phase{pool="good", phase="Scaling"}', values: 1x1500}
      - {series: 'geass_pool_phase{pool="bad", phase="Paused"}', values: 1x1500}
      - {series: 'geass_pool_hourly_cost{pool="good", currency="USD"}', values: 0.5x1500}
      - {series: 'geass_pool_max_hourly_cost{pool="good", currency="USD"}', values: 1x1500}
      - {series: 'geass_pool_hourly_cost{pool="bad", currency="USD"}', values: 0.95x1500}
      - {series: 'geass_pool_max_hourly_cost{pool="bad", currency="USD"}', values: 1x1500}
      - {series: 'geass_pool_unservable_pods{pool="good"}', values: 0x1500}
      - {series: 'geass_pool_unservable_pods{pool="bad"}', values: 1x1500}
      - {series: 'geass_pool_orphans{pool="good"}', values: 0x1500}
      - {series: 'geass_pool_orphans{pool="bad"}', values: 1x1500}
      - {series: 'geass_pool_outdated_nodes{pool="good"}', values: 3x600 0x900}
      - {series: 'geass_pool_outdated_nodes{pool="bad"}', values: 1x1500}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (alertname, pool, connection) (ALERTS{alertstate="firing"})
        eval_time: 1470m
        exp_samples:
          - {labels: '{alertname="GeassHasNoLeader"}', value: 1}
          - {labels: '{alertname="GeassConnectionUnavailable", connection="bad"}', value: 1}
          - {labels: '{alertname="GeassCredentialsExpire", connection="bad"}', value: 1}
          - {labels: '{alertname="GeassPoolStopped", pool="bad"}', value: 1}
          - {labels: '{alertname="GeassPodsGetNoNode", pool="bad"}', value: 1}
          - {labels: '{alertname="GeassPoolNearItsCap", pool="bad"}', value: 1}
          - {labels: '{alertname="GeassOrphansMayBill", pool="bad"}', value: 1}
          - {labels: '{alertname="GeassRollIsSlow", pool="bad"}', value: 1}
