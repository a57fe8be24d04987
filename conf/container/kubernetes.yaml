# Three instances that share one Redis. Change the image and the upstream's url, and then:
#
#     kubectl create secret generic corral --from-literal=token=$(openssl rand -hex 16)
#     kubectl apply -f conf/container/kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: corral
data:
  corral.conf: |
    [server]
    listen = :8080
    access_log = -
    shutdown_delay = 10s   # time for the cluster to stop sending new connections
    drain_timeout = 30s

    [admin]
    listen = :9145
    token = ${CORRAL_TOKEN}

    [redis]
    url = redis://corral-redis:6379

    [upstream default]
    url = http://api:9000
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: corral
spec:
  replicas: 3
  minReadySeconds: 5
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: corral}
  template:
    metadata:
      labels: {app: corral}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9145"}
    spec:
      terminationGracePeriodSeconds: 50 # longer than shutdown_delay and drain_timeout together
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: corral
          image: registry.example.com/corral:0.2.0
          env:
            - name: CORRAL_TOKEN
              valueFrom:
                secretKeyRef: {name: corral, key: token}
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 9145}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {cpu: "2", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: conf, mountPath: /etc/corral, readOnly: true}
      volumes:
        - name: conf
          configMap: {name: corral}
---
apiVersion: v1
kind: Service
metadata:
  name: corral
spec:
  selector: {app: corral}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: corral
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: corral}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: corral-redis
spec:
  strategy: {type: Recreate} # two at once would split the fleet
  selector:
    matchLabels: {app: corral-redis}
  template:
    metadata:
      labels: {app: corral-redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7-alpine
          args: [--save, "", --maxmemory, 256mb, --maxmemory-policy, allkeys-lru]
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: corral-redis
spec:
  selector: {app: corral-redis}
  ports:
    - {name: redis, port: 6379}
---
# Whoever can write to this Redis chooses what corral serves.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: corral-redis
spec:
  podSelector:
    matchLabels: {app: corral-redis}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: corral}
