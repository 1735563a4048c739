apiVersion: v2
name: lockstep
description: Standing Lockstep worker daemons, for trainctl launch with cluster.hosts
type: application
version: 0.1.0
