---
- name: Preview a web server under HA with a firewall
  idem.pve.container: &shop
    name: "{{ prefix }}-shop"
    state: started
    ostemplate: "{{ pve_ostemplate }}"
    rootfs: {storage: "{{ pve_disk_storage }}", size: 2G}
    networks:
      net0: {bridge: "{{ pve_bridge }}", firewall: true}
    ha: "{{ {'max_relocate': 0, 'comment': prefix} if pve_test_ha | default(false) else omit }}"
    firewall:
      enable: true
      ipsets: {admins: [192.0.2.0/24, "2001:db8::/64"]}
      rules:
        - {type: in, action: ACCEPT, macro: SSH, source: +admins}
        - {type: in, action: ACCEPT, proto: tcp, dport: [80, 443], comment: web}
  check_mode: true
  register: preview

- name: Make it
  idem.pve.container: *shop
  register: shop

- name: Ask for it again
  idem.pve.container: *shop
  register: again

- name: Add a rule at the end, which at the top would lock everybody out
  idem.pve.container:
    name: "{{ prefix }}-shop"
    firewall:
      rules: "{{ shop.firewall.rules + [{'type': 'in', 'action': 'REJECT'}] }}"

- name: Read its firewall and its status
  ansible.builtin.uri:
    url: "{{ setup_pve_url }}/lxc/{{ shop.vmid }}/{{ item }}"
  loop: [firewall/options, firewall/ipset/admins, firewall/rules, status/current]
  register: live

- name: It runs behind the rules in their order
  vars:
    data: "{{ live.results | map(attribute='json.data') | list }}"
  ansible.builtin.assert:
    that:
      - preview.steps == shop.steps
      - again is not changed
      - data[0].enable | int == 1
      - data[1] | map(attribute='cidr') | sort == ['192.0.2.0/24', '2001:db8::/64']
      - data[2] | map(attribute='action') | list == ['ACCEPT', 'ACCEPT', 'REJECT']
      - data[2] | map(attribute='enable') | map('int') | list == [1, 1, 1]
      - data[2][0].source == '+admins' and data[2][1].dport == '80,443'
      - data[3].status == 'running'
      - data[3].ha.managed | int == pve_test_ha | default(false) | int

- name: Take it out of HA
  when: pve_test_ha | default(false)
  block:
    - name: Leave HA
      idem.pve.container:
        name: "{{ prefix }}-shop"
        ha: false

    - name: Read its status
      ansible.builtin.uri:
        url: "{{ setup_pve_url }}/lxc/{{ shop.vmid }}/status/current"
      register: left

    - name: It runs on without HA
      ansible.builtin.assert:
        that:
          - left.json.data.status == 'running'
          - left.json.data.ha.managed | int == 0
