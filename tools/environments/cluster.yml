# The Kubernetes that the interoperability tests launch jobs under.
channels: [conda-forge, nodefaults]
dependencies:
  - etcd=3
  - kubernetes-client=1.34
  - kubernetes-helm=4
  - kubernetes-server=1.34
