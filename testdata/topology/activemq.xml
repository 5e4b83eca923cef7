<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="shop" dataDirectory="${activemq.data}">
    <destinations>
      <queue physicalName="Team.Billing.Events.Orders"/>
      <queue physicalName="Team.Audit.Events.>"/>
      <queue physicalName="Intake, Returns"/>
      <topic physicalName="Intake"/>
    </destinations>
    <destinationInterceptors>
      <virtualDestinationInterceptor>
        <virtualDestinations>
          <virtualTopic name="Events.>" prefix="Team.*." selectorAware="true" concurrentSend="true"/>
          <compositeQueue name="Intake" forwardOnly="false">
            <forwardTo>
              <queue physicalName="Archive"/>
              <filteredDestination selector="region = 'EU'" topic="Europe"/>
            </forwardTo>
          </compositeQueue>
        </virtualDestinations>
      </virtualDestinationInterceptor>
    </destinationInterceptors>
    <plugins><statisticsBrokerPlugin/></plugins>
  </broker>
</beans>
