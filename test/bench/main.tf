# What vmTree in inputs.go asks of orca: a routed network, and servers that each
# have a fixed address, a security group of six rules and a floating IP.

terraform {
  required_providers {
    # The name under which conda-forge lays the provider out. It is read from there.
    openstack = { source = "registry.terraform.io/hashicorp/openstack" }
  }
}

variable "vms" { type = number }
variable "public_key" { type = string }

locals {
  hosts = { for i in range(var.vms) : "peer-vm-${i}" => "10.0.0.${10 + i}" }
  rules = {
    for pair in setproduct(keys(local.hosts), [22, 80, 443, 5432, 8080, 9100]) :
    "${pair[0]}:${pair[1]}" => { host = pair[0], port = pair[1] }
  }
}

data "openstack_images_image_v2" "noble" {
  properties  = { os_distro = "ubuntu", os_version = "24.04" }
  most_recent = true
}

data "openstack_networking_network_v2" "public" {
  name = "ext-net"
}

resource "openstack_networking_network_v2" "private" {
  name = "peer"
}

resource "openstack_networking_subnet_v2" "private" {
  cidr       = "10.0.0.0/24"
  network_id = openstack_networking_network_v2.private.id
}

resource "openstack_networking_router_v2" "gateway" {
  name                = "peer"
  external_network_id = data.openstack_networking_network_v2.public.id
}

resource "openstack_networking_router_interface_v2" "gateway" {
  subnet_id = openstack_networking_subnet_v2.private.id
  router_id = openstack_networking_router_v2.gateway.id
}

resource "openstack_compute_keypair_v2" "login" {
  name       = "peer"
  public_key = var.public_key
}

resource "openstack_networking_secgroup_v2" "host" {
  for_each = local.hosts
  name     = each.key
}

resource "openstack_networking_secgroup_rule_v2" "open" {
  for_each          = local.rules
  security_group_id = openstack_networking_secgroup_v2.host[each.value.host].id
  remote_ip_prefix  = "0.0.0.0/0"
  ethertype         = "IPv4"
  direction         = "ingress"
  protocol          = "tcp"
  port_range_min    = each.value.port
  port_range_max    = each.value.port
}

resource "openstack_networking_port_v2" "host" {
  for_each           = local.hosts
  name               = each.key
  security_group_ids = [openstack_networking_secgroup_v2.host[each.key].id]
  network_id         = openstack_networking_network_v2.private.id

  fixed_ip {
    ip_address = each.value
    subnet_id  = openstack_networking_subnet_v2.private.id
  }
}

resource "openstack_compute_instance_v2" "host" {
  for_each    = local.hosts
  name        = each.key
  flavor_name = "m2.tiny"
  image_id    = data.openstack_images_image_v2.noble.id
  key_pair    = openstack_compute_keypair_v2.login.name
  metadata    = { owner = "peer" }
  user_data   = "#cloud-config\n"

  network {
    port = openstack_networking_port_v2.host[each.key].id
  }
}

resource "openstack_networking_floatingip_v2" "host" {
  for_each   = local.hosts
  port_id    = openstack_networking_port_v2.host[each.key].id
  pool       = "ext-net"
  depends_on = [openstack_networking_router_interface_v2.gateway]
}
