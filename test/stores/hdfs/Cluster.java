import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;

/**
 * Two name nodes and three data nodes on loopback. Takes commands from standard input, and answers
 * the nth in a file named n; file 0 has the name nodes' addresses.
 */
public class Cluster {
  public static void main(String[] args) {
    try {
      serve();
    } catch (Throwable e) {
      e.printStackTrace();
    }
    Runtime.getRuntime().halt(1); // the nodes' threads would keep the JVM alive
  }

  static void serve() throws Exception {
    HdfsConfiguration conf = new HdfsConfiguration();
    conf.setInt("dfs.replication", 2);
    conf.setInt("dfs.blocksize", 4 << 20);
    conf.setInt("dfs.heartbeat.interval", 1);
    conf.setBoolean("dfs.namenode.avoid.write.stale.datanode", true);
    conf.setInt("dfs.namenode.stale.datanode.interval", 3000);
    conf.setBoolean("dfs.namenode.redundancy.considerLoad", false);
    MiniDFSCluster cluster = new MiniDFSCluster.Builder(conf, new File("data").getAbsoluteFile())
        .nnTopology(MiniDFSNNTopology.simpleHATopology()).numDataNodes(3).build();
    cluster.transitionToActive(0);
    var fs = cluster.getFileSystem(0);
    var home = new org.apache.hadoop.fs.Path("/varve");
    fs.mkdirs(home);
    fs.setOwner(home, "varve", "varve");
    var striped = new org.apache.hadoop.fs.Path(home, "striped");
    fs.mkdirs(striped);
    fs.setOwner(striped, "varve", "varve");
    fs.enableErasureCodingPolicy("XOR-2-1-1024k");
    fs.setErasureCodingPolicy(striped, "XOR-2-1-1024k");
    answer(0, "127.0.0.1:" + cluster.getNameNodePort(0) + ",127.0.0.1:" + cluster.getNameNodePort(1));

    BufferedReader commands = new BufferedReader(new InputStreamReader(System.in));
    int active = 0;
    int count = 0;
    for (String command; (command = commands.readLine()) != null; ) {
      switch (command) {
        case "fail over" -> {
          cluster.transitionToStandby(active);
          cluster.transitionToActive(active = 1 - active);
        }
        case "lose name node" -> {
          cluster.shutdownNameNode(active);
          cluster.transitionToActive(active = 1 - active);
        }
        case "lose data node" -> cluster.stopDataNode(0);
        default -> throw new IllegalArgumentException(command);
      }
      answer(++count, "done");
    }
  }

  static void answer(int number, String text) throws Exception {
    Files.move(Files.writeString(Path.of("answer"), text), Path.of("" + number), StandardCopyOption.ATOMIC_MOVE);
  }
}
