# One training run on KubeRay 1.6 or later. Replace CHANGE-ME first; see docs/deployment.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: dmfg-battle
spec:
  entrypoint: >-
    dmfg train battle --minutes 10 --out /shared/runs/battle
    --set runners=4 --set shards=2 --set cluster_wait_seconds=300
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300  # Time to read the head's logs.
  rayClusterSpec:
    rayVersion: "2.61.0"
    # The operator keeps a random token in a Secret, and gives it to the pods and the submitter.
    authOptions:
      mode: token
    headGroupSpec:
      serviceType: ClusterIP  # The dashboard is not exposed outside Kubernetes.
      rayStartParams:
        num-cpus: "0"  # Leaves the head's cores to the driver, which reserves none.
      template:
        spec:
          nodeSelector: &x86 {kubernetes.io/arch: amd64}
          securityContext: &user
            runAsNonRoot: true
            fsGroup: 1000
            fsGroupChangePolicy: OnRootMismatch
          containers:
            - name: ray-head
              image: &image CHANGE-ME/dmfg-rllib:latest  # Built from cluster/Dockerfile.
              env: &env
                - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts: &mounts
                - {name: results, mountPath: /shared}
          # NFS and most other shared volumes ignore fsGroup, so root gives the image's user a folder.
          # That user tries first, since some volumes let it write and refuse root.
          initContainers:
            - name: make-runs-folder
              image: *image
              securityContext: {runAsUser: 0, runAsNonRoot: false}
              workingDir: /shared
              command:
                - sh
                - -c
                - >-
                  setpriv --reuid 1000 --regid 1000 --clear-groups sh -c 'mkdir -p runs && test -w runs'
                  || install --directory --owner 1000 --group 1000 runs
              resources:
                requests: {cpu: 100m, memory: 64Mi}
                limits: {cpu: 100m, memory: 64Mi}
              volumeMounts: *mounts
          # A ReadWriteMany claim. It is not defined here, so that deleting the job keeps the runs.
          volumes: &volumes
            - name: results
              persistentVolumeClaim: {claimName: dmfg-results}
    workerGroupSpecs:
      - groupName: workers
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            nodeSelector: *x86
            securityContext: *user
            containers:
              - name: ray-worker
                image: *image
                env: *env
                resources:
                  requests: {cpu: "3", memory: 8Gi}
                  limits: {cpu: "3", memory: 8Gi}
                volumeMounts: *mounts
            volumes: *volumes
