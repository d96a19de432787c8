import java.net.InetSocketAddress;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.metastore.TSetIpAddressProcessor;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/**
 * Serves a Hive metastore on loopback, where Hive's own main class would listen on every address.
 * Arguments: port and warehouse.
 */
public class HiveServer {
  public static void main(String[] arguments) throws Exception {
    var conf = new HiveConf();
    conf.set("javax.jdo.option.ConnectionURL", "jdbc:derby:memory:hive;create=true");
    conf.set("hive.metastore.warehouse.dir", arguments[1]);
    conf.set("hive.metastore.schema.verification", "false");
    conf.set("datanucleus.schema.autoCreateAll", "true");
    // Spark has no BoneCP, which is the default.
    conf.set("datanucleus.connectionPoolingType", "HikariCP");
    // Iceberg changes columns in ways that Hive would refuse.
    conf.set("hive.metastore.disallow.incompatible.col.type.changes", "false");
    for (var scheme : new String[] {"s3", "s3a"}) {
      conf.set("fs." + scheme + ".impl", EmptyFolders.class.getName());
    }

    // Hive creates its other tables itself, but not those that its locks need.
    TxnDbUtil.prepDb(conf);

    var handler = new HiveMetaStore.HMSHandler("growler", conf, false);
    var processor = new TSetIpAddressProcessor<>(RetryingHMSHandler.getProxy(conf, handler, false));
    var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0]));
    var settings = new TThreadPoolServer.Args(new TServerSocket(address)).processor(processor);
    new TThreadPoolServer(settings).serve();
  }
}
