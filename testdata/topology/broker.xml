<?xml version="1.0" encoding="UTF-8"?>
<configuration xmlns="urn:activemq" xmlns:xi="http://www.w3.org/2001/XInclude">
  <core xmlns="urn:activemq:core">
    <name>shop</name>
    <journal-directory>${artemis.instance}/journal</journal-directory>
    <acceptors>
      <acceptor name="amqp">tcp://${HOST}:5672?protocols=AMQP;anycastPrefix=q/;multicastPrefix=t/</acceptor>
      <acceptor name="old">tcp://0.0.0.0:5445?protocols=HORNETQ;anycastPrefix=jms.queue.</acceptor>
    </acceptors>
    <security-settings>
      <security-setting match="#"><permission type="send" roles="shop"/></security-setting>
    </security-settings>
    <address-settings>
      <address-setting match="activemq.management#">
        <max-size-bytes>-1</max-size-bytes>
      </address-setting>
      <address-setting match="#">
        <dead-letter-address>${SHOP_DLQ:dead}</dead-letter-address>
        <max-size-bytes>10 MiB</max-size-bytes>
        <address-full-policy>PAGE</address-full-policy>
        <redistribution-delay>0</redistribution-delay>
      </address-setting>
      <address-setting match="orders.#">
        <address-full-policy>fail</address-full-policy>
        <redelivery-delay>2000</redelivery-delay>
        <redelivery-delay-multiplier>1.5</redelivery-delay-multiplier>
        <expiry-delay>-1</expiry-delay>
        <slow-consumer-policy>KILL</slow-consumer-policy>
      </address-setting>
    </address-settings>
    <addresses>
      <address name="orders">
        <multicast>
          <queue name="billing" max-consumers="4"/>
          <queue name="zürich-audit"><filter string="region = 'Zürich' AND total &lt; 100"/></queue>
        </multicast>
        <anycast>
          <queue name="picking" last-value="TRUE"><durable>false</durable></queue>
        </anycast>
      </address>
    </addresses>
    <diverts>
      <divert name="large">
        <address>orders</address>
        <forwarding-address>review</forwarding-address>
        <filter string="total > 1000"/>
        <exclusive>true</exclusive>
        <routing-type>ANYCAST</routing-type>
      </divert>
    </diverts>
  </core>
</configuration>
