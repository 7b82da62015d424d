# A whole run inside Kubernetes, for the Dask operator. Set the image and the two URLs, then:
#
#   ../make-tls.sh tls.yaml
#   kubectl create secret generic distrep-tls --from-file=tls.yaml
#   kubectl create secret generic distrep-s3 --from-env-file=s3.env
#   kubectl apply -f job.yaml
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: distrep
spec:
  job:
    spec:
      # The same command again resumes.
      restartPolicy: OnFailure
      securityContext: &unprivileged
        runAsNonRoot: true
      volumes: &volumes
        - name: tls
          secret: {secretName: distrep-tls}
      containers:
        - &container
          name: job
          image: registry.example/distrep:0.1.0
          command:
            - distrep
            - run
            - s3://distrep/pictures
            - --store=s3://distrep/runs/first
            - --scheduler=tls://distrep-scheduler:8786
          env:
            - {name: DASK_CONFIG, value: /etc/distrep/tls.yaml}
          envFrom:
            - secretRef: {name: distrep-s3}
          volumeMounts:
            - {name: tls, mountPath: /etc/distrep, readOnly: true}
          resources:
            requests: {cpu: "1", memory: 4Gi}
  cluster:
    spec:
      scheduler:
        spec:
          securityContext: *unprivileged
          volumes: *volumes
          containers:
            - <<: *container
              name: scheduler
              command: [dask, scheduler, --protocol=tls, --host=0.0.0.0, --port=8786,
                        --no-dashboard, "--dashboard-address=127.0.0.1:0"]
              ports:
                - {name: tcp-comm, containerPort: 8786}
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: distrep
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm}
      worker:
        replicas: 8
        spec:
          securityContext: *unprivileged
          volumes: *volumes
          containers:
            - <<: *container
              name: worker
              command: [dask, worker, "tls://distrep-scheduler:8786", --nthreads=1,
                        --memory-limit=2GiB, --no-dashboard, "--dashboard-address=127.0.0.1:0"]
              resources:
                requests: {cpu: "1", memory: 2Gi}
                limits: {memory: 2Gi}
