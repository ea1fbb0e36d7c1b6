# Every key of version 1. Never edit this file: each later release must load it.
version: 1
clusters:
  prod:
    kubeconfig: prod.kubeconfig
    context: admin@prod
    lockNamespace: nodepower
    stages: ["role!=control", "role=control"]
  edge: {}
credentials:
  default: {username: admin, password: {env: BMC_PASSWORD}}
  unused: {username: admin, password: {env: A_SPARE}}
  filed: {username: root, password: {file: secrets/bmc}}
  vault: {username: operator, password: {command: [bin/lookup, bmc]}}
  local: {password: {secret: metal3/bmc}}
  central: {username: ipmi, password: {secret: metal3/edge-bmc, cluster: prod}}
defaults:
  cluster: prod
  node: "{name}.example.net"
  labels: {site: ams, role: worker}
  bmc:
    address: "redfish://{name}-bmc.example.net"
    caFile: "ca/{name}.pem"
    legacyTLS: true
    shutdownType: PushPowerButton
    cipherSuite: 3
  drain: {timeout: 10m, deleteEmptyDirData: true, skip: [app=agent], waitFor: [job=training]}
  power: {timeout: 5m}
hosts:
  - name: cp1
    node: control-1
    labels: {role: control}
    bmc:
      address: "idrac-redfish://bmc.{node}.example.net/redfish/v1/Systems/1"
      credentials: filed
      uuid: 4C4C4544-0042-3510-8054-B4C04F4D3232
      fingerprint: "sha256:00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"
      legacyTLS: false
      shutdownType: GracefulShutdown
    drain: {timeout: 1h, deleteEmptyDirData: false, skip: [], waitFor: [job=backup]}
    power: {readyTimeout: 30m}
  - name: w1
    bmc: {credentials: local}
  - name: "e[1-2]"
    cluster: edge
    bmc: {address: "ipmi://192.0.2.[11-12]", credentials: central}
  - name: backup1
    cluster: none
    bmc: {insecure: true, credentials: vault}
hooks:
  - builtin: silence
    name: quiet
    selector: site=ams
    optional: true
    timeout: 10s
    url: https://alertmanager.example.net
    matchers: {instance: "{name}:9100"}
    duration: 2h
  - name: ceph
    selector: role=storage
    check: [ceph, health]
    preOff: [./ceph.sh, set, "{name}"]
    postOff: [logger, "{node}"]
    preOn: [/bin/true]
    postOn: [./ceph.sh, unset, "{name}"]
    undo: [./ceph.sh, undo]
    timeout: 2m
    retry: 10s
    optional: true
    scope: host
  - builtin: drain
  - name: announce
    scope: run
    preOff: [announce]
windows:
  nightly: {days: [mon, Friday], start: "22:00", end: "04:00", timezone: Europe/Berlin}
  always: {start: "00:00", end: "24:00", timezone: UTC}
