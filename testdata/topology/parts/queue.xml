<queue name="orders"/>
