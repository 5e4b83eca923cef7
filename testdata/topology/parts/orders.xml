<address xmlns="urn:activemq:core" name="orders">
  <anycast><xi:include xmlns:xi="http://www.w3.org/2001/XInclude" href="queue.xml"/></anycast>
</address>
