# Generates RDoc's HTML for part of the standard library, repeatedly. Prints its pid once warm.
require "rdoc/rdoc"
require "tmpdir"

def generate_documentation
  sources = %w[optparse.rb fileutils.rb net/http.rb].map { File.join(RbConfig::CONFIG["rubylibdir"], _1) }
  Dir.mktmpdir { |directory| RDoc::RDoc.new.document(["--quiet", "--op", "#{directory}/html", *sources]) }
end

$stdout = $stderr = File.open(File::NULL, "w") # RDoc warns about unresolved links
generate_documentation
STDOUT.puts Process.pid
STDOUT.flush
loop { generate_documentation }
