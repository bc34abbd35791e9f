<?xml version="1.0"?>
<annotation>
  <filename>a.jpg</filename>
  <size><width>64</width><height>48</height></size>
  <object>
    <name>hot dog</name>
    <difficult>1</difficult>
    <bndbox><xmin>3</xmin><ymin>4.5</ymin><xmax>32</xmax><ymax>40</ymax></bndbox>
  </object>
  <object>
    <name>chèvre</name>
    <bndbox><xmin>10</xmin><ymin>1</ymin><xmax>70</xmax><ymax>20</ymax></bndbox>
  </object>
</annotation>
