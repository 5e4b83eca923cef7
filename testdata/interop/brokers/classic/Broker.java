import java.io.OutputStream;
import java.net.URI;
import java.nio.file.Path;
import org.apache.activemq.broker.BrokerFactory;

/** Runs ActiveMQ Classic until standard input closes. Argument: activemq.xml. */
public final class Broker {
    public static void main(String[] args) throws Exception {
        // The schema would demand alphabetical order, and takes a second to load.
        var broker = BrokerFactory.createBroker(new URI("xbean:file:" + Path.of(args[0]).toUri().getRawPath() + "?validate=false"), true);
        if (!broker.waitUntilStarted()) {
            Runtime.getRuntime().halt(1);
        }
        System.out.println("broker ready");
        System.in.transferTo(OutputStream.nullOutputStream());
        Runtime.getRuntime().halt(0);
    }
}
