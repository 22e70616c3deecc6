apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: beamprof
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: beamprof
  template:
    metadata:
      labels:
        app.kubernetes.io/name: beamprof
    spec:
      # To see the VMs of all pods.
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      # VMs also run on nodes that are tainted to keep them for one team or service.
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          # Build it with the Dockerfile beside this file, and push it to a registry of yours.
          image: example.com/beamprof:0.1.0
          args: [agent]
          env:
            - name: OTEL_EXPORTER_OTLP_ENDPOINT
              value: http://otel-collector.monitoring:4318
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            # Without it, host.name would be the name of this pod.
            - name: OTEL_RESOURCE_ATTRIBUTES
              value: host.name=$(NODE_NAME),k8s.node.name=$(NODE_NAME)
          securityContext:
            # Kubernetes gives added capabilities only to root.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add:
                - BPF
                - PERFMON
                - SYS_PTRACE
                - DAC_READ_SEARCH
                - SYSLOG
                # Only where kernel.perf_event_paranoid is above 2, as on Debian and Ubuntu.
                - SYS_ADMIN
                # Only on Linux 5.10, which counts eBPF maps as locked memory.
                - SYS_RESOURCE
            # The default profiles can forbid perf_event_open, and reading unconfined processes.
            seccompProfile:
              type: Unconfined
            appArmorProfile:
              type: Unconfined
          resources:
            requests:
              cpu: 20m
              memory: 128Mi
            limits:
              memory: 512Mi
