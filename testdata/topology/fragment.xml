<destinationInterceptors> 
   <virtualDestinationInterceptor> 
     <virtualDestinations> 
        <!-- cut from a larger file: no namespace, trailing spaces, "quotes" here, and a closing tag too many -->
        <virtualTopic name="VirtualTopic.T" 
                    prefix="VirtualQueueConsumer.*." /> 
     </virtualDestinations> 
    </virtualDestinationInterceptor> 
   </destinationInterceptors> 
 </broker>
