version: 1
credentials:
  default: {username: admin, password: {env: BMC_PASSWORD}}
defaults:
  bmc: {address: "redfish://{name}-bmc.example.net"}
hosts:
  - {name: "cp[1-3]", labels: {role: control-plane}}
  - {name: "w[1-2]", labels: {rack: r1}}
  - {name: w3, labels: {rack: r2}}
windows:
  nightly: {days: [mon, tue, wed, thu, fri], start: "22:00", end: "04:00", timezone: Europe/Berlin}
