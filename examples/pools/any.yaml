# The cheapest mix of machines at two clouds.
apiVersion: geass.geass.dev/v1alpha1
kind: GeassNodePool
metadata:
  name: any
  namespace: geass-system
spec:
  sources:
    - connectionRef: north
    - connectionRef: south
      regions: [south-1]
  requirements:
    maxVcpus: 16
  spot: true
  minOnDemandNodes: 1
  maxNodes: 20
  maxHourlyCost: 2
  autoscaling:
    enabled: true
  timeZone: Europe/Berlin
  disruption:
    maxNodes: 20%
    maxNodeAgeHours: 720
    windows:
      - {days: [Fri], from: "12:00", to: "24:00", maxNodes: 0}
