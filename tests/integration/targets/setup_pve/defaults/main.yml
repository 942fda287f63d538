---
setup_pve_guest:
  node: "{{ pve_node }}"
  vmid_range: "{{ pve_vmid_range }}"

# The targets check PVE's state with `uri`, so that the modules do not vouch for themselves.
setup_pve_url: https://{{ pve_connection.api_host }}:{{ pve_connection.api_port | default(8006) }}/api2/json/nodes/{{ pve_node }}
setup_pve_uri: "{{ setup_pve_trust | combine({'headers': {'Authorization': 'PVEAPIToken=' ~ setup_pve_token}}) }}"
setup_pve_trust: "{{ pve_connection | dict2items | selectattr('key', 'in', ['ca_path', 'validate_certs']) | items2dict }}"
setup_pve_token: "{{ pve_connection.api_user }}!{{ pve_connection.api_token_id }}={{ pve_connection.api_token_secret }}"
