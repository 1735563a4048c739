# Hosts with 8 NVIDIA H100 SXM, NVLink and a 400 Gb/s network card for each GPU:
#   trainctl plan job.yaml --cluster deploy/clusters/h100.yaml cluster.workers=1024
# The rates are assumed shares of the data sheet's, which the comments give. None was measured.
name: H100 SXM
device: cuda
workers_per_host: 8
memory: 79GiB
f32: {matmul: 50e12, convolution: 40e12, attention: 20e12}       # 67e12
bf16: {matmul: 650e12, convolution: 450e12, attention: 450e12}   # 989e12
elementwise: 25e12                                               # 33e12
bandwidth: 2.8TB                                                 # 3.35TB
launch: 2us
inside_host: {bandwidth: 360GB, latency: 10us}                   # 450GB
between_hosts: {bandwidth: 45GB, latency: 20us}                  # 50GB
