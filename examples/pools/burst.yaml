apiVersion: geass.geass.dev/v1alpha1
kind: GeassNodePool
metadata:
  name: burst
  namespace: geass-system
spec:
  connectionRef: hetzner
  region: fsn1
  size: cx33
  fallbackSizes: [cx43]
  fallbackRegions: [nbg1]
  maxNodes: 5
  autoscaling:
    enabled: true
    removeAtEndOfPaidHour: true
