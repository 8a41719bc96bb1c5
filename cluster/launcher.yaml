# A Ray cluster on AWS. Replace each CHANGE-ME first; docs/deployment.md has the steps.
cluster_name: dmfg
max_workers: 8
idle_timeout_minutes: 5

# `ray up` copies your token file to the nodes over SSH, and creates one if you have none.
auth_mode: token

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false  # Stopped nodes would still be billed for their disks.

auth:
  ssh_user: ubuntu

docker:
  image: CHANGE-ME/dmfg-rllib:latest  # Built from cluster/Dockerfile.
  container_name: dmfg
  pull_before_run: true
  run_options: ["--ulimit nofile=65536:65536"]

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # Leaves the head's cores to the driver, which reserves none.
    node_config:
      InstanceType: m6i.xlarge
      ImageId: &ami ami-CHANGE-ME  # Ubuntu with Docker and rsync.
      IamInstanceProfile: {Name: CHANGE-ME-head}
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 100, VolumeType: gp3}}
  worker:
    min_workers: 0
    max_workers: 8
    resources: {}
    node_config:
      InstanceType: m6i.2xlarge
      ImageId: *ami
      # Shards write their own parts of a checkpoint, so workers need the S3 bucket too.
      IamInstanceProfile: {Name: CHANGE-ME-worker}
      BlockDeviceMappings: *disk

# A private registry needs its `docker login` here.
initialization_commands: []

# The image has everything. Left out, these would default to Ray's own pip installs.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  # The dashboard stays on loopback; `ray dashboard` reaches it through SSH.
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
