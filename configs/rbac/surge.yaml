# What --surge needs, on top of nodepower.yaml. Whoever may create pods can act
# as any service account of their namespace, so bind this only if you use it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodepower-surge
rules:
  - apiGroups: [apps]
    resources: [deployments, replicasets]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, patch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodepower-surge
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodepower-surge}
subjects:
  - {kind: ServiceAccount, name: nodepower, namespace: nodepower}
