# pgchaos on each node that has the label pgchaos=enabled. See docs/kubernetes.md.
# For test clusters only: whoever may exec into these pods is root on those nodes.
apiVersion: v1
kind: Namespace
metadata:
  name: pgchaos
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: pgchaos
  namespace: pgchaos
spec:
  selector:
    matchLabels:
      app: pgchaos
  template:
    metadata:
      labels:
        app: pgchaos
    spec:
      nodeSelector:
        pgchaos: enabled
      # pgchaos never calls the API server.
      automountServiceAccountToken: false
      # The kernel names processes by the node's PIDs, and the guardian must outlive the container.
      hostPID: true
      # The guardian undoes a change to the server even after this pod's own network would be gone.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      containers:
        - name: pgchaos
          image: localhost/pgchaos:0.1.0
          imagePullPolicy: IfNotPresent
          args: [daemon]
          env:
            - name: PGCHAOS_ENABLED
              value: "true"
          # With no request, a busy node would starve it past its lease of 2 s. A limit could too.
          resources:
            requests: {cpu: 250m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: true # Kubernetes requires this beside SYS_ADMIN.
            seccompProfile:
              type: RuntimeDefault
            # The default profile forbids looking at processes outside it, such as the runtime.
            appArmorProfile:
              type: Unconfined
            capabilities:
              drop: [ALL]
              add:
                - SYS_ADMIN # load eBPF programs; enter network namespaces and the node's cgroup namespace
                - SYS_PTRACE # find other processes' namespaces and sockets, and the pods' names
                - DAC_OVERRIDE # make a cgroup in the root, whose mode is 555; list other users' sockets
                - NET_RAW # forge segments
                - NET_ADMIN # SOCK_DESTROY when a reset is ignored; delay replies under NAT
                - KILL # signal other users' processes
                - SYS_NICE # answer a trigger at once on a busy node
                - SYS_RESOURCE # keep the out-of-memory killer from the guardian
          volumeMounts:
            - name: cgroups # find the pods; freeze and limit them; give the guardian a cgroup outside this pod
              mountPath: /sys/fs/cgroup
            - name: journals # the next pod undoes what is left if the guardian is killed too
              mountPath: /run/pgchaos
            - name: settings # the node's stop file, and the daemon's experiments
              mountPath: /etc/pgchaos
              readOnly: true
      volumes:
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: journals
          hostPath: {path: /run/pgchaos, type: DirectoryOrCreate}
        - name: settings
          hostPath: {path: /etc/pgchaos, type: DirectoryOrCreate}
