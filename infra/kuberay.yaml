# A Ray cluster with two GPU and RDMA nodes, for the suites baseline and gdr. See docs/gpus.md.
#
# It needs the KubeRay operator, NVIDIA's device plugin, the kernel module nvidia_peermem, an RDMA device plugin, a
# network plugin that enforces NetworkPolicy, and a namespace that allows IPC_LOCK. RoCE also needs Multus, macvlan and
# whereabouts. Set the image (the GPU build of infra/Dockerfile), the RDMA resource's name and the RoCE interface, then
# make the secret and apply this file:
#
#   kubectl create secret generic tqperf --from-env-file=tqperf.env
#
# tqperf.env holds PREFECT_API_URL, TQPERF_RESULTS, the store's keys, TQPERF_FOLLOW and RAY_AUTH_TOKEN
# (openssl rand -hex 32). Create the work pool and the deployments, and see what is still missing:
#
#   kubectl exec HEAD_POD -c prefect-worker -- tqperf doctor gdr
#
# The Prefect worker runs Ray drivers, so it shares the head's processes, /tmp/ray and /dev/shm. A driver that cannot see
# the processes is refused. On RoCE, a pod's own network gives the adapter an active port and no GID, hence the second
# network. The policy does not cover that one, on which Ray's ports can be reached. The pods run as root with IPC_LOCK,
# since each client pins its segment and its buffer, far past the usual memlock limit.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tqperf-home
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
# TransferQueue's sockets unpickle what arrives, and Mooncake's have no authentication. So these pods accept connections
# only from each other. A policy does not apply to pods with hostNetwork.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tqperf
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: tqperf}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: tqperf}
---
# On RoCE, a port's GIDs come from the addresses of its interface, which the pod's own network lacks. On InfiniBand,
# remove this document and the annotation that names it.
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: tqperf-roce
spec:
  config: |
    {"cniVersion": "0.3.1", "type": "macvlan", "master": "ens1f0np0", "mode": "bridge",
     "ipam": {"type": "whereabouts", "range": "192.168.240.0/24"}}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: tqperf
spec:
  # The head holds the writer and the worker the reader, so both need the hardware.
  headGroupSpec:
    rayStartParams: {include-dashboard: "false"}
    template:
      metadata: &metadata
        labels: {app.kubernetes.io/name: tqperf}
        annotations: {k8s.v1.cni.cncf.io/networks: tqperf-roce}
      spec:
        # A driver finds its Ray node by looking through the processes.
        shareProcessNamespace: true
        affinity: &one-pod-a-host
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              - topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: tqperf}
        tolerations: &tolerations
          - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
        securityContext: {fsGroup: 1000}
        containers:
          - &ray
            name: ray
            image: &image tqperf:cuda
            env:
              - {name: RAY_worker_niceness, value: "0"}
              - {name: RAY_AUTH_MODE, value: token}
              - name: RAY_AUTH_TOKEN
                valueFrom:
                  secretKeyRef: {name: tqperf, key: RAY_AUTH_TOKEN}
            # KubeRay's own probes of a head ask the dashboard.
            readinessProbe: &probe
              httpGet: {path: /api/local_raylet_healthz, port: 52365}
              initialDelaySeconds: 10
              periodSeconds: 5
              timeoutSeconds: 5
              failureThreshold: 120
            livenessProbe: *probe
            resources:
              # Requests then equal the limits, so that no other pod shares these cores. `medium` needs over 32 GiB.
              limits: {cpu: "16", memory: 96Gi, nvidia.com/gpu: "1", rdma/rdma_shared_device_a: "1"}
            securityContext:
              # RDMA pins memory. An added capability takes effect only for root.
              runAsUser: 0
              capabilities: {add: [IPC_LOCK]}
            volumeMounts:
              - {name: ray-session, mountPath: /tmp/ray}
              - {name: shared-mem, mountPath: /dev/shm}
          # The flow is a Ray driver, so it runs beside a Ray node and shares that node's sockets and memory.
          - name: prefect-worker
            image: *image
            envFrom:
              - secretRef: {name: tqperf}
            env:
              - {name: RAY_ADDRESS, value: "127.0.0.1:6379"}
              - {name: RAY_AUTH_MODE, value: token}
              - {name: TQPERF_HOME, value: /var/lib/tqperf}
            resources:
              limits: {cpu: "2", memory: 4Gi}
            securityContext: {runAsUser: 0}
            volumeMounts:
              - {name: ray-session, mountPath: /tmp/ray}
              - {name: shared-mem, mountPath: /dev/shm}
              - {name: home, mountPath: /var/lib/tqperf}
        volumes:
          - &ray-session {name: ray-session, emptyDir: {}}
          - &shared-mem {name: shared-mem, emptyDir: {medium: Memory}}
          - name: home
            persistentVolumeClaim: {claimName: tqperf-home}
  workerGroupSpecs:
    - groupName: gpu-rdma
      replicas: 1
      minReplicas: 1
      maxReplicas: 1
      rayStartParams: {}
      template:
        metadata: *metadata
        spec:
          affinity: *one-pod-a-host
          tolerations: *tolerations
          containers: [*ray]
          volumes: [*ray-session, *shared-mem]
