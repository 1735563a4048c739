# An image that has traind on its PATH, of the same build as the trainctl that launches.
image: lockstep:latest
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Daemons, each in a pod of its own.
replicas: 2
port: 7070
gpusPerPod: 0
# More requests and limits, as a container has them.
resources: {}

tls:
  # From: kubectl create secret generic lockstep-tls --from-file=DIR, where trainctl certs made DIR.
  secretName: lockstep-tls
  # Serve without TLS. Whatever can reach a daemon can then run jobs on it.
  insecure: false

# The data, which the launching pod must see at the same path. With no claim, nothing is mounted.
volume:
  claim: ""
  path: /data

# The names of Secrets to take variables from.
envFrom: []

# Lets only this release's pods reach a worker, and only this namespace's reach a daemon.
networkPolicy: true

# The user and group that the daemons run as. It cannot be root.
user: 1000
terminationGracePeriodSeconds: 30
nodeSelector: {}
tolerations: []
affinity: {}
