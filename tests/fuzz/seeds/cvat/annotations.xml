<annotations>
  <meta><task><labels><label><name>café</name><type>any</type></label></labels></task></meta>
  <image name="a.jpg" subset="train" width="64" height="48">
    <box label="café" xtl="3" ytl="4.5" xbr="32" ybr="40" rotation="30"/>
    <polygon label="dog" points="1,2;9,2;5,8"/>
    <ellipse label="dog" cx="20" cy="20" rx="9" ry="5"/>
    <mask label="dog" rle="1, 2" left="3" top="4" width="5" height="6"/>
  </image>
  <image name="b.jpg" subset="val"><tag label="day"/></image>
</annotations>
