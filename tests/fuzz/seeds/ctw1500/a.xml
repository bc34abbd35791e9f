<Annotations>
  <image file="a.jpg">
    <box><label>word</label><segs>1,2,16,1,32,2,32,12,16,13,1,12</segs></box>
  </image>
</Annotations>
