import java.util.Arrays;
import org.apache.activemq.artemis.api.core.Message;
import org.apache.activemq.artemis.api.core.client.*;

/** Sends a text message and a large bytes message over Artemis's own Core protocol. */
public class CoreSend {
    public static void main(String[] args) throws Exception {
        try (ServerLocator locator = ActiveMQClient.createServerLocator("tcp://" + args[0]);
             ClientSession session = locator.createSessionFactory().createSession()) {
            ClientProducer producer = session.createProducer(args[1]);

            ClientMessage text = session.createMessage(Message.TEXT_TYPE, true);
            text.getBodyBuffer().writeNullableSimpleString(org.apache.activemq.artemis.api.core.SimpleString.of("from core"));
            producer.send(text.putIntProperty("n", 7));

            byte[] content = new byte[300_000];
            Arrays.fill(content, (byte) 'x');
            producer.send(session.createMessage(Message.BYTES_TYPE, true).writeBodyBufferBytes(content));
        }
    }
}
