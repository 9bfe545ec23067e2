image:
  # What `geass operator image` wrote or pushed.
  repository: geass
  # By default, the chart's appVersion.
  tag: ""
  # Names of Secrets.
  pullSecrets: []

# One leads, and the others stand by on other control plane nodes.
replicas: 1

# Further flags of `geass operator run`.
arguments: []

resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 1Gi}

drivers:
  # A Secret of the type kubernetes.io/dockerconfigjson, for drivers in a private registry.
  pullSecret: ""

# Service account tokens for logins without a key, such as {name: aws, audience: sts.amazonaws.com}.
# A connection names one as /var/run/secrets/clouds/NAME.
cloudTokens: []

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap that Grafana's sidecar loads.
  dashboard: false
  # On those three, for Prometheus's selectors.
  labels: {}
