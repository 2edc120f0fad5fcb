<?xml version="1.0"?>
<BasilResponse protocol="1.0"><ResponseData method="QUERY" status="SUCCESS">
<Inventory><NodeArray>
 <Node node_id="20" name="c0-0c0s5n0" architecture="XT" role="BATCH" state="UP">
  <ProcessorArray><Processor ordinal="0" architecture="x86_64" clock_mhz="2000"><ProcessorAllocation reservation_id="70"/></Processor><Processor ordinal="1" architecture="x86_64" clock_mhz="2000"><ProcessorAllocation reservation_id="70"/></Processor><Processor ordinal="2" architecture="x86_64" clock_mhz="2000"><ProcessorAllocation reservation_id="70"/></Processor><Processor ordinal="3" architecture="x86_64" clock_mhz="2000"><ProcessorAllocation reservation_id="70"/></Processor></ProcessorArray>
  <MemoryArray><Memory type="OS" page_size_kb="4" page_count="1048576"><MemoryAllocation reservation_id="70" page_count="262144"/></Memory></MemoryArray>
  <LabelArray></LabelArray>
 </Node>
 <Node node_id="21" name="c0-0c0s5n1" architecture="XT" role="BATCH" state="UP">
  <ProcessorArray><Processor ordinal="0" architecture="x86_64" clock_mhz="2000"/><Processor ordinal="1" architecture="x86_64" clock_mhz="2000"/><Processor ordinal="2" architecture="x86_64" clock_mhz="2000"/><Processor ordinal="3" architecture="x86_64" clock_mhz="2000"/></ProcessorArray>
  <MemoryArray><Memory type="OS" page_size_kb="4" page_count="1048576"/></MemoryArray>
  <LabelArray><Label name="MOAB:FEATURE=big" type="SOFT" disposition="ATTRACT"/></LabelArray>
 </Node>
 <Node node_id="22" name="c0-0c0s5n2" architecture="XT" role="BATCH" state="UP">
  <ProcessorArray><Processor ordinal="0" architecture="x86_64" clock_mhz="2000"/><Processor ordinal="1" architecture="x86_64" clock_mhz="2000"/><Processor ordinal="2" architecture="x86_64" clock_mhz="2000"/><Processor ordinal="3" architecture="x86_64" clock_mhz="2000"/></ProcessorArray>
  <MemoryArray><Memory type="OS" page_size_kb="4" page_count="1048576"/></MemoryArray>
  <LabelArray></LabelArray>
 </Node>
 <Node node_id="23" name="c0-0c0s5n3" architecture="XT" role="BATCH" state="SUSPECT">
  <ProcessorArray><Processor ordinal="0" architecture="x86_64" clock_mhz="2000"/><Processor ordinal="1" architecture="x86_64" clock_mhz="2000"/><Processor ordinal="2" architecture="x86_64" clock_mhz="2000"/><Processor ordinal="3" architecture="x86_64" clock_mhz="2000"/></ProcessorArray>
  <MemoryArray><Memory type="OS" page_size_kb="4" page_count="1048576"/></MemoryArray>
  <LabelArray></LabelArray>
 </Node>
 <Node node_id="24" name="c0-0c0s5n4" architecture="XT" role="INTERACTIVE" state="UP">
  <ProcessorArray><Processor ordinal="0" architecture="x86_64" clock_mhz="2000"/><Processor ordinal="1" architecture="x86_64" clock_mhz="2000"/><Processor ordinal="2" architecture="x86_64" clock_mhz="2000"/><Processor ordinal="3" architecture="x86_64" clock_mhz="2000"/></ProcessorArray>
  <MemoryArray><Memory type="OS" page_size_kb="4" page_count="1048576"/></MemoryArray>
  <LabelArray></LabelArray>
 </Node>
</NodeArray><ReservationArray>
<Reservation reservation_id="70" user_name="ada" account_name="physics"/>
</ReservationArray></Inventory>
</ResponseData></BasilResponse>
