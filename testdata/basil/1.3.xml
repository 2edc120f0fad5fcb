<?xml version="1.0"?>
<BasilResponse protocol="1.3"><ResponseData method="QUERY" status="SUCCESS">
<Inventory mpp_host="cray" timestamp="1400000600"><NodeArray>
 <Node node_id="20" name="c0-0c0s5n0" architecture="XT" role="BATCH" state="UP">
  <SocketArray><Socket ordinal="0" architecture="x86_64" clock_mhz="2000"><SegmentArray><Segment ordinal="0"><ComputeUnitArray>
  <ComputeUnit ordinal="0"><ProcessorArray><Processor ordinal="0"><ProcessorAllocation reservation_id="70"/></Processor><Processor ordinal="1"><ProcessorAllocation reservation_id="70"/></Processor></ProcessorArray></ComputeUnit>
  <ComputeUnit ordinal="1"><ProcessorArray><Processor ordinal="0"><ProcessorAllocation reservation_id="70"/></Processor><Processor ordinal="1"><ProcessorAllocation reservation_id="70"/></Processor></ProcessorArray></ComputeUnit>
  </ComputeUnitArray><MemoryArray><Memory type="OS" page_size_kb="4" page_count="1048576"><MemoryAllocation reservation_id="70" page_count="262144"/></Memory></MemoryArray><LabelArray></LabelArray>
  </Segment></SegmentArray></Socket></SocketArray>
  <AcceleratorArray><Accelerator ordinal="0" type="GPU" state="UP" family="Tesla_K20X" memory_mb="6144"><AcceleratorAllocation reservation_id="70"/></Accelerator></AcceleratorArray>
 </Node>
 <Node node_id="21" name="c0-0c0s5n1" architecture="XT" role="BATCH" state="UP">
  <SocketArray><Socket ordinal="0" architecture="x86_64" clock_mhz="2000"><SegmentArray><Segment ordinal="0"><ComputeUnitArray>
  <ComputeUnit ordinal="0"><ProcessorArray><Processor ordinal="0"/><Processor ordinal="1"/></ProcessorArray></ComputeUnit>
  <ComputeUnit ordinal="1"><ProcessorArray><Processor ordinal="0"/><Processor ordinal="1"/></ProcessorArray></ComputeUnit>
  </ComputeUnitArray><MemoryArray><Memory type="OS" page_size_kb="4" page_count="1048576"/></MemoryArray><LabelArray><Label name="MOAB:FEATURE=big" type="SOFT" disposition="ATTRACT"/></LabelArray>
  </Segment></SegmentArray></Socket></SocketArray>
 </Node>
 <Node node_id="22" name="c0-0c0s5n2" architecture="XT" role="BATCH" state="UP">
  <SocketArray><Socket ordinal="0" architecture="x86_64" clock_mhz="2000"><SegmentArray><Segment ordinal="0"><ComputeUnitArray>
  <ComputeUnit ordinal="0"><ProcessorArray><Processor ordinal="0"/><Processor ordinal="1"/></ProcessorArray></ComputeUnit>
  <ComputeUnit ordinal="1"><ProcessorArray><Processor ordinal="0"/><Processor ordinal="1"/></ProcessorArray></ComputeUnit>
  </ComputeUnitArray><MemoryArray><Memory type="OS" page_size_kb="4" page_count="1048576"/></MemoryArray><LabelArray></LabelArray>
  </Segment></SegmentArray></Socket></SocketArray>
  <AcceleratorArray><Accelerator ordinal="0" type="GPU" state="UP" family="Tesla_K20X" memory_mb="6144"/></AcceleratorArray>
 </Node>
 <Node node_id="23" name="c0-0c0s5n3" architecture="XT" role="BATCH" state="SUSPECT">
  <SocketArray><Socket ordinal="0" architecture="x86_64" clock_mhz="2000"><SegmentArray><Segment ordinal="0"><ComputeUnitArray>
  <ComputeUnit ordinal="0"><ProcessorArray><Processor ordinal="0"/><Processor ordinal="1"/></ProcessorArray></ComputeUnit>
  <ComputeUnit ordinal="1"><ProcessorArray><Processor ordinal="0"/><Processor ordinal="1"/></ProcessorArray></ComputeUnit>
  </ComputeUnitArray><MemoryArray><Memory type="OS" page_size_kb="4" page_count="1048576"/></MemoryArray><LabelArray></LabelArray>
  </Segment></SegmentArray></Socket></SocketArray>
  <AcceleratorArray><Accelerator ordinal="0" type="GPU" state="DOWN" family="Tesla_K20X" memory_mb="6144"/></AcceleratorArray>
 </Node>
 <Node node_id="24" name="c0-0c0s5n4" architecture="XT" role="INTERACTIVE" state="UP">
  <SocketArray><Socket ordinal="0" architecture="x86_64" clock_mhz="2000"><SegmentArray><Segment ordinal="0"><ComputeUnitArray>
  <ComputeUnit ordinal="0"><ProcessorArray><Processor ordinal="0"/><Processor ordinal="1"/></ProcessorArray></ComputeUnit>
  <ComputeUnit ordinal="1"><ProcessorArray><Processor ordinal="0"/><Processor ordinal="1"/></ProcessorArray></ComputeUnit>
  </ComputeUnitArray><MemoryArray><Memory type="OS" page_size_kb="4" page_count="1048576"/></MemoryArray><LabelArray></LabelArray>
  </Segment></SegmentArray></Socket></SocketArray>
 </Node>
</NodeArray><ReservationArray>
<Reservation reservation_id="70" user_name="ada" account_name="physics" time_stamp="1400000000" batch_id="900">
 <ApplicationArray><Application application_id="5" user_id="1000"><CommandArray><Command cmd="solve"/></CommandArray></Application></ApplicationArray>
</Reservation>
</ReservationArray></Inventory>
</ResponseData></BasilResponse>
