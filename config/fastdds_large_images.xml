<?xml version="1.0" encoding="UTF-8"?>
<!-- Lets Fast DDS pass a 1080p image through shared memory in one piece. See docs/speed.md. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_images</transport_id>
      <type>SHM</type>
      <maxMessageSize>8388608</maxMessageSize>
      <segment_size>33554432</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_images" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_images</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
