# geass clusters create -f cluster.yaml
name: prod
connection: work
version: v1.34.3+k3s1
servers:
  count: 3
  sshFrom: [203.0.113.7]
  openPorts: [80, 443]
pool:
  min: 1
  max: 10
