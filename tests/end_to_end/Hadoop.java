import java.io.File;
import java.io.FileOutputStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.nodemanager.NodeManager;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;

/** HDFS and YARN in one JVM, set up by the site files on its class path. Hadoop has no other launcher in its jars. */
public class Hadoop {
    public static void main(String[] arguments) throws Exception {
        Configuration conf = new YarnConfiguration();
        new MiniDFSCluster.Builder(conf, new File("hdfs"))
            .nameNodePort(Integer.parseInt(arguments[0]))
            .build()
            .waitActive();
        ResourceManager resources = new ResourceManager();
        resources.init(new YarnConfiguration(conf));
        resources.start();
        NodeManager node = new NodeManager();
        node.init(new YarnConfiguration(conf));
        node.start();
        new FileOutputStream("ready").close();
        Thread.currentThread().join();
    }
}
