<addresses xmlns:xi="http://www.w3.org/2001/XInclude">
  <xi:include href="${PARTS:parts}/orders.xml"/>
  <xi:include href="parts/absent.xml">
    <xi:fallback><address name="spare"><multicast/></address></xi:fallback>
  </xi:include>
</addresses>
