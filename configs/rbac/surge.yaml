# What --surge needs, on top of nodepower.yaml.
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
    verbs: [patch]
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
